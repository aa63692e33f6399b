sources += files(
  'address.c',
  'cidr.c',
  'command.c',
  'fetch.c',
  'listener.c',
  'grpc.c',
  'grpc_client.c',
  'grpc_link.c',
  'grpc_server.c',
  'loop.c',
  'relay.c',
  'url.c',
)
