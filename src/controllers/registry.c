#include "controllers/controllers.h"

void controllers_start(const struct controllers *controllers UNUSED)
{
}
