sources += files(
  'kubelet.c',
  'kubelet_filter.c',
  'kubelet_filter_metrics.c',
  'kubelet_filter_summary.c',
  'kubelet_reports.c',
  'kubelet_route.c',
  'metrics_api.c',
  'metrics_api_service.c',
  'metrics_table.c',
)
