sources += files(
  'answer.c',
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
