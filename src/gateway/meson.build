sources += files(
  'kubelet.c',
  'kubelet_route.c',
  'metrics_api.c',
  'metrics_api_service.c',
)
