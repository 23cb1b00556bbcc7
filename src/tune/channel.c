#include "tune/channel.h"

#include <errno.h>
#include <sys/socket.h>

static bool move(int channel, char *bytes, size_t count, bool sends)
{
    while (count > 0) {
        ssize_t moved = sends ? send(channel, bytes, count, MSG_NOSIGNAL) : recv(channel, bytes, count, 0);
        if (moved < 0 && errno == EINTR)
            continue;
        if (moved <= 0)
            return false;
        bytes += moved;
        count -= (size_t)moved;
    }
    return true;
}

bool weft_send(int channel, const void *bytes, size_t count)
{
    return move(channel, (char *)bytes, count, true);
}

bool weft_receive(int channel, void *bytes, size_t count)
{
    return move(channel, bytes, count, false);
}
