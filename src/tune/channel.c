#include "tune/channel.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

bool weft_send(int channel, const void *bytes, size_t count, weft_watch *watch)
{
    for (size_t done = 0; done < count;) {
        ssize_t sent = send(channel, (const char *)bytes + done, count - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0)
            done += (size_t)sent;
        else if ((errno != EAGAIN && errno != EINTR) || weft_should_stop(watch))
            return false;
        else
            poll(&(struct pollfd){channel, POLLOUT, 0}, 1, WEFT_TICK_MS);
    }
    return true;
}

bool weft_receive(int channel, void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t received = recv(channel, (char *)bytes + done, count - done, 0);
        if (received > 0)
            done += (size_t)received;
        else if (received == 0 || errno != EINTR)
            return false;
    }
    return true;
}
