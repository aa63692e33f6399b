protos = custom_target('store protos',
  input: ['etcd.proto', 'snapshot.proto'],
  output: ['etcd.pb-c.c', 'snapshot.pb-c.c', 'etcd.pb-c.h', 'snapshot.pb-c.h'],
  command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)
sources += [protos[0], protos[1]]
# As a dependency, so that whatever includes the headers is compiled after they are made.
deps += declare_dependency(sources: [protos[2], protos[3]])

sources += files(
  'bundle.c',
  'clone.c',
  'contents.c',
  'db.c',
  'db_file.c',
  'keys.c',
  'kv.c',
  'libarchive.c',
  'quota.c',
  'range.c',
  'sql.c',
  'state.c',
  'state_etcd.c',
  'state_file.c',
  'store.c',
  'watch.c',
  'worker.c',
)
