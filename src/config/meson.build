sources += files(
  'config.c',
  'schema.c',
)
