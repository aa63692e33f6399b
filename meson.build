project('sublet', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized',
                    'b_pie=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSUBLET_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wformat=2',
  '-Wno-format-nonliteral',
  '-Wvla',
  '-Wno-missing-field-initializers',
  language: 'c',
)

# As on amd64, where the tests run.
if host_machine.cpu_family() == 'aarch64'
  add_project_arguments('-fsigned-char', language: 'c')
endif

hardening = ['-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection',
             '-mbranch-protection=standard']
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  hardening += ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2']
endif
add_project_arguments(cc.get_supported_arguments(hardening), language: 'c')
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

deps = [
  cc.find_library('m'),
  cc.find_library('http_parser'),
  cc.find_library('wslay'),
  dependency('threads'),
  dependency('jansson'),
  # Loaded on demand: see src/store/libarchive.h.
  dependency('libarchive').partial_dependency(compile_args: true),
  dependency('libcurl'),
  dependency('ldns'),
  dependency('libevent'),
  dependency('libevent_openssl'),
  dependency('libnghttp2'),
  dependency('libprotobuf-c'),
  # Loaded on demand: see src/tenant/state/clone_secrets.c.
  dependency('libsodium').partial_dependency(compile_args: true),
  dependency('openssl', version: '>=3'),
  dependency('sqlite3', version: '>=3.36'),
  dependency('yaml-0.1'),
  dependency('zlib'),
]

protoc = find_program('protoc-c')

sources = []
subdir('src/base')
subdir('src/net')
subdir('src/proc')
subdir('src/kube')
subdir('src/contract')
subdir('src/config')
subdir('src/model')
subdir('src/kubebin')
subdir('src/reconcile')
subdir('src/admission')
subdir('src/spec')
subdir('src/sync')
subdir('src/dns')
subdir('src/store')
subdir('src/controllers')
subdir('src/node')
subdir('src/gate')
subdir('src/gateway')
subdir('src/admin')
subdir('src/tenant')
subdir('src/manager')
subdir('src/inspect')
subdir('src/backup')
subdir('src/router')
subdir('src/convert')
subdir('src/machine')
subdir('src/cli')

include = include_directories('src')
core = static_library('sublet', sources, include_directories: include, dependencies: deps)
core_dep = declare_dependency(link_with: core, include_directories: include, dependencies: deps)

# Linked whole, so that two folders which define one name are an error, not a silent choice.
executable('sublet', 'src/cli/main.c', link_whole: core, dependencies: core_dep, install: true)

if get_option('tests')
  subdir('tests')
endif
