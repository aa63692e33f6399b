sources += files(
  'config.c',
  'config_schema.c',
)
