/* cmocka, after the headers that it needs first. */
#ifndef WEFT_TESTS_SUPPORT_TEST_H
#define WEFT_TESTS_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

/* Fails with the message of a weft_diag named `diag`. */
#define assert_ok(call)                              \
    do {                                             \
        if ((call) != WEFT_OK)                       \
            fail_msg("%s: %s", #call, diag.message); \
    } while (0)

static inline void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in:\n%s", part, text);
}

#endif
