/* What the stand-ins share. README.md describes them. */
#ifndef WEFT_TESTS_STAND_IN_COMMON_H
#define WEFT_TESTS_STAND_IN_COMMON_H

#include <stdbool.h>

/* A source that is built twice names its functions with this. */
#ifdef STAND_IN_FOR_HIP
#define EITHER(cuda, hip) hip
#else
#define EITHER(cuda, hip) cuda
#endif

/* The code of the stand-in compilers is this line, and then a shared object in hexadecimal digits. */
#define CODE_HEADING "stand-in "
enum { CODE_WORD_BYTES = 64 };

const char *setting(const char *name, const char *otherwise);
int version_of(const char *text); /* 1202 for "12.2". */
int number_in(const char *arch);  /* 90 for "sm_90a". */
void record(const char *function, const char *detail);
_Noreturn void misuse(const char *function, const char *what);

#endif
