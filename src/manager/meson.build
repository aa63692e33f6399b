image = get_option('image') != '' ? get_option('image') : 'localhost/sublet:' + meson.project_version()
configure_file(output: 'build_options.h', configuration: {'SUBLET_IMAGE': '"@0@"'.format(image)})

sources += files(
  'api.c',
  'definitions.c',
  'expiry.c',
  'fleet.c',
  'manager.c',
  'objects.c',
  'objects_pod.c',
  'order.c',
  'overlay.c',
  'policy.c',
  'removal.c',
  'settings.c',
  'settings_schema.c',
  'trouble.c',
  'upkeep.c',
  'verdict.c',
  'virtual_cluster.c',
)
