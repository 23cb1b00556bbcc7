#include "base/bytes.h"

#include <errno.h>
#include <unistd.h>

bool weft_write_all(int descriptor, weft_bytes bytes)
{
    for (size_t done = 0; done < bytes.count;) {
        ssize_t put = TEMP_FAILURE_RETRY(write(descriptor, (const char *)bytes.data + done, bytes.count - done));
        if (put < 0)
            return false;
        done += (size_t)put;
    }
    return true;
}
