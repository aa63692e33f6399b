sources += files(
  'cidr.c',
  'command.c',
  'fetch.c',
  'loop.c',
  'url.c',
)
