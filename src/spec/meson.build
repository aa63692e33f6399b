image = get_option('image') != '' ? get_option('image') : 'localhost/sublet:' + meson.project_version()
configure_file(output: 'build_options.h', configuration: {'SUBLET_IMAGE': '"@0@"'.format(image)})

sources += files(
  'hostname_patterns.c',
  'objects.c',
  'objects_pod.c',
  'settings.c',
  'settings_schema.c',
  'settle.c',
)
