sources += files(
  'registry.c',
)
