sources += files(
  'address.c',
  'cidr.c',
  'command.c',
  'fetch.c',
  'listener.c',
  'loop.c',
  'relay.c',
  'url.c',
)
