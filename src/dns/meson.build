sources += files(
  'access.c',
  'answer.c',
  'clients.c',
  'exchange.c',
  'feed.c',
  'forward.c',
  'memo.c',
  'packet.c',
  'server.c',
  'settings.c',
  'table.c',
  'zone.c',
)
