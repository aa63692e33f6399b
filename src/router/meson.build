sources += files(
  'client_hello.c',
  'passthrough.c',
  'router.c',
)
