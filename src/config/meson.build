sources += files(
  'checks.c',
  'config.c',
  'schema.c',
)
