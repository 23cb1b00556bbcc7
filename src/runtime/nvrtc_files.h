/* The places where NVRTC may be installed. */
#ifndef WEFT_RUNTIME_NVRTC_FILES_H
#define WEFT_RUNTIME_NVRTC_FILES_H

#include <stdbool.h>

typedef bool weft_file_visitor(void *data, const char *file); /* Returns true to end the search. */

/* Names for dlopen, in the order of preference. One file may come up several times. */
void weft_visit_nvrtc_files(weft_file_visitor *visit, void *data);

bool weft_nvrtc_search_also(const char *folders); /* With colons between. Returns false if memory has run out. */

#endif
