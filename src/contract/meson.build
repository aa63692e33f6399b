sources += files(
  'device_api.c',
  'folder_order.c',
  'gateway_api.c',
  'names.c',
  'rights.c',
  'router_name.c',
  'synced_kinds.c',
)
