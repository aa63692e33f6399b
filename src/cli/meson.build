sources += files(
  'flags.c',
  'serve.c',
  'version.c',
)
