sources += files(
  'binding.c',
  'condition.c',
  'downward.c',
  'drains.c',
  'hostnames.c',
  'kube_version.c',
  'nginx_limits.c',
  'own_services.c',
  'pod.c',
  'resources.c',
  'service_links.c',
  'unlisted.c',
)
