/* Winners, in the cache: under the exact request, and under its structure as a start for other sizes. */
#ifndef WEFT_TUNE_MEMORY_H
#define WEFT_TUNE_MEMORY_H

#include "tune/tune.h"

bool weft_tune_remember(const weft_device *device, const weft_request *request, const char *schedule);
char *weft_tune_recall_similar(const weft_device *device, const weft_request *request); /* For free(), or NULL. */

#endif
