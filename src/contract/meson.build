sources += files(
  'folder_order.c',
  'names.c',
  'rights.c',
  'synced_kinds.c',
)
