objects = custom_target('gate protos',
  input: 'objects.proto',
  output: ['objects.pb-c.c', 'objects.pb-c.h'],
  command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)
sources += objects[0]
deps += declare_dependency(sources: objects[1])

sources += files(
  'audit_policy.c',
  'call.c',
  'changes.c',
  'credential.c',
  'envelope.c',
  'http/connection.c',
  'http/exchange.c',
  'http/http1.c',
  'http/message.c',
  'http/serve_http1.c',
  'http/serve_http2.c',
  'http/upstream.c',
  'leaders.c',
  'lease.c',
  'lease_log.c',
  'lease_watch.c',
  'need.c',
  'positions.c',
  'precedents.c',
  'proxy.c',
  'request_info.c',
  'routine.c',
  'tls_contexts.c',
  'watch.c',
)
