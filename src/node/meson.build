cri_proto = custom_target('cri proto',
  input: 'cri.proto',
  output: ['cri.pb-c.c', 'cri.pb-c.h'],
  command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)
sources += cri_proto[0]
deps += declare_dependency(sources: cri_proto[1])

sources += files(
  'cri.c',
  'events.c',
  'last_words.c',
  'message.c',
  'node.c',
  'pods.c',
  'runtime.c',
)
