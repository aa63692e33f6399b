sources += files(
  'checks.c',
  'config.c',
  'manifests.c',
  'schema.c',
)
