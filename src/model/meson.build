sources += files(
  'config.c',
  'config_schema.c',
  'condition.c',
  'pod.c',
  'service_links.c',
  'rights.c',
  'resources.c',
  'downward.c',
  'kube_version.c',
  'folder_order.c',
  'names.c',
  'own_services.c',
)
