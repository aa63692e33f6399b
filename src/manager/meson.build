image = get_option('image') != '' ? get_option('image') : 'localhost/sublet:' + meson.project_version()
configure_file(output: 'build_options.h', configuration: {'SUBLET_IMAGE': '"@0@"'.format(image)})

sources += files(
  'api.c',
  'census.c',
  'definitions.c',
  'expiry.c',
  'fleet.c',
  'hold.c',
  'manager.c',
  'objects.c',
  'objects_pod.c',
  'occupants.c',
  'order.c',
  'overlay.c',
  'patterns.c',
  'policy.c',
  'removal.c',
  'settings.c',
  'settings_schema.c',
  'sizes.c',
  'trouble.c',
  'upkeep.c',
  'verdict.c',
  'virtual_cluster.c',
  'withdrawals.c',
)
