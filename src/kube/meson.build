sources += files(
  'client.c',
  'credentials.c',
  'endpoint.c',
  'kubeconfig.c',
  'plugin.c',
)
