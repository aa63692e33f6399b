sources += files(
  'family.c',
  'pods.c',
  'registry.c',
)
