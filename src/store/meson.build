etcd_proto = custom_target('etcd.pb-c',
  input: 'etcd.proto',
  output: ['etcd.pb-c.c', 'etcd.pb-c.h'],
  command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)
sources += etcd_proto[0]
# As a dependency, so that whatever includes the header is compiled after it is made.
deps += declare_dependency(sources: etcd_proto[1])

sources += files(
  'db.c',
  'db_file.c',
  'keys.c',
  'kv.c',
  'sql.c',
  'store.c',
  'watch.c',
  'worker.c',
)
