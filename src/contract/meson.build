sources += files(
  'folder_order.c',
  'gateway_api.c',
  'names.c',
  'rights.c',
  'synced_kinds.c',
)
