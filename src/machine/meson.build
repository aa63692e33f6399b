sources += files(
  'host.c',
  'host_cgroups.c',
  'host_image.c',
  'host_inside.c',
  'host_needs.c',
  'host_seal.c',
  'host_start.c',
  'host_verbs.c',
  'network.c',
  'routes.c',
)
