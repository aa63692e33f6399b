#include "controllers/controllers.h"

#include "controllers/housekeeping.h"

void controllers_start(const struct controllers *controllers)
{
    service_account_start(controllers);
    root_ca_start(controllers);
}
