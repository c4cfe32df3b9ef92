#include "run/diagnose.h"

void diagnose(struct error *error)
{
    (void)error;
}
