# A stack of sheaf layers on the nodes of a graph.
_target_: topobench.model.TBModel
model_name: sheaf
model_domain: graph
compile: false

backbone:
  _target_: topo_sheaf.interop.EdgeIndexWrapper
  module:
    _target_: topo_sheaf.interop.Stack
    layers: sheaf,sheaf # Any of the names that a stack knows.
    channels: ${model.feature_encoder.out_channels}
    stalk_dim: 2
    maps: orthogonal
    dropout: 0.0
    residual: true

feature_encoder:
  _target_: topobench.nn.encoders.AllCellFeatureEncoder
  in_channels: ${infer_in_channels:${dataset},${oc.select:transforms,null}}
  out_channels: 32 # A multiple of stalk_dim.
  selected_dimensions: [0]
  proj_dropout: 0.0

backbone_wrapper:
  _target_: topobench.nn.wrappers.GNNWrapper
  _partial_: true
  out_channels: ${model.feature_encoder.out_channels}
  num_cell_dimensions: 1

readout:
  _target_: topobench.nn.readouts.${model.readout.readout_name}
  readout_name: NoReadOut
  num_cell_dimensions: ${model.backbone_wrapper.num_cell_dimensions}
  hidden_dim: ${model.feature_encoder.out_channels}
  out_channels: ${dataset.parameters.num_classes}
  task_level: ${dataset.parameters.task_level}
  pooling_type: sum
