/* Runs a launch cluster by cluster. A thread that has to wait for others is a fiber; the rest follow each other on one.
 * The blocks of a cluster take turns, and the one that runs has the module's shared memory. */
#include "blocks.h"

#include "ptx.h"

#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 256 << 10 };

typedef struct lane {
    bool has_ended;
    unsigned exchanges;
    unsigned long long values[2]; /* Of the last two exchanges: no lane gets further ahead of its group. */
} lane;

typedef struct fiber {
    ucontext_t context;
    unsigned thread;
    bool has_ended;
} fiber;

typedef struct barrier {
    unsigned arrivals, phases;
} barrier;

typedef struct block {
    unsigned started, ended, fiber_count;
    barrier all, named[BARRIERS];
    lane lanes[MAX_BLOCK_THREADS];
} block;

stand_in_thread current_thread;

static struct {
    const stand_in_entry *entry;
    void *const *args;
    barrier all;
    bool has_advanced;
    fiber *running;
} cluster;
static block blocks[MAX_CLUSTER], *current = blocks;
static fiber fibers[MAX_CLUSTER][MAX_BLOCK_THREADS];
static unsigned char resting[MAX_CLUSTER][STAND_IN_SHARED_BYTES];
static ucontext_t scheduler;

/* Not swapcontext, of which the address sanitizer warns. */
static void switch_to(ucontext_t *from, const ucontext_t *to)
{
    volatile bool is_back = false;
    getcontext(from);
    if (!is_back) {
        is_back = true;
        setcontext(to);
    }
}

void yield(void)
{
    switch_to(&cluster.running->context, &scheduler);
}

void note_progress(void)
{
    cluster.has_advanced = true;
}

unsigned rank_in_cluster(void)
{
    return (unsigned)(current - blocks);
}

unsigned char *shared_memory(unsigned rank)
{
    return rank == rank_in_cluster()                       ? cluster.entry->shared
           : blocks[rank].ended < current_thread.threads.x ? resting[rank]
                                                           : NULL;
}

/* Threads that have ended count as arrived, if `ended` is given. */
static bool arrive(barrier *b, unsigned threads, const unsigned *ended, bool waits)
{
    unsigned phase = b->phases;
    b->arrivals++;
    note_progress();
    while (waits && b->phases == phase && b->arrivals + (ended ? *ended : 0) < threads)
        yield();
    bool is_last = b->phases == phase && b->arrivals + (ended ? *ended : 0) >= threads;
    if (is_last)
        *b = (barrier){.phases = phase + 1};
    note_progress();
    return is_last;
}

bool arrive_at(int number, unsigned threads, bool waits)
{
    return arrive(&current->named[number], threads, NULL, waits);
}

void await_cluster(void)
{
    arrive(&cluster.all, cluster.entry->cluster * current_thread.threads.x, NULL, true);
}

static void await_block(void)
{
    arrive(&current->all, current_thread.threads.x, &current->ended, true);
}

static void exchange(unsigned long long value, int width, unsigned long long *all)
{
    lane *own = &current->lanes[current_thread.thread.x];
    const lane *group = own - current_thread.thread.x % (unsigned)width;
    own->values[++own->exchanges % 2] = value;
    for (int k = width - 1; k >= 0; k--) {
        while (!group[k].has_ended && group[k].exchanges < own->exchanges)
            yield();
        all[k] = group[k].exchanges < own->exchanges ? 0 : group[k].values[own->exchanges % 2];
    }
    note_progress();
}

static void run_threads(void)
{
    fiber *own = cluster.running;
    while (current->started < current_thread.threads.x) {
        current_thread.thread.x = own->thread = current->started++;
        note_progress();
        cluster.entry->run(cluster.args);
        current->lanes[own->thread].has_ended = true;
        current->ended++;
    }
    own->has_ended = true;
    note_progress();
}

static void resume(fiber *f)
{
    cluster.running = f;
    current_thread.thread.x = f->thread;
    switch_to(&scheduler, &f->context);
}

static void start(fiber *f)
{
    void *stack = f->context.uc_stack.ss_sp;
    if (!stack)
        stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    f->has_ended = false;
    getcontext(&f->context);
    f->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    f->context.uc_link = &scheduler;
    makecontext(&f->context, run_threads, 0);
    resume(f);
}

/* Lets each of the block's threads run until it waits. Returns whether they have all ended. */
static bool run_round(unsigned first_block, unsigned rank)
{
    unsigned char *shared = cluster.entry->shared;
    if (rank != rank_in_cluster()) {
        memcpy(resting[rank_in_cluster()], shared, STAND_IN_SHARED_BYTES);
        memcpy(shared, resting[rank], STAND_IN_SHARED_BYTES);
    }
    current = &blocks[rank];
    current_thread.block.x = first_block + rank;
    for (unsigned k = 0; k < current->fiber_count; k++)
        if (!fibers[rank][k].has_ended)
            resume(&fibers[rank][k]);
    while (current->started < current_thread.threads.x)
        start(&fibers[rank][current->fiber_count++]);
    return current->ended == current_thread.threads.x;
}

static bool run_cluster(unsigned first_block)
{
    unsigned size = cluster.entry->cluster, ended = 0;
    cluster.all = (barrier){0};
    for (unsigned rank = 0; rank < size; rank++) {
        blocks[rank] = (block){0};
        for (unsigned k = current_thread.threads.x; k < MAX_BLOCK_THREADS; k++)
            blocks[rank].lanes[k].has_ended = true;
    }
    do {
        cluster.has_advanced = false;
        ended = 0;
        for (unsigned rank = 0; rank < size; rank++)
            ended += run_round(first_block, rank);
    } while (ended < size && cluster.has_advanced);
    return ended == size;
}

bool run_blocks(const stand_in_entry *entry, void *const *args, unsigned count, unsigned threads, int warp)
{
    cluster.entry = entry;
    cluster.args = args;
    current_thread =
        (stand_in_thread){{0}, {0}, {.x = threads}, {.x = count}, warp, await_block, exchange, execute_ptx};
    for (unsigned first = 0; first < count; first += entry->cluster)
        if (entry->cluster > MAX_CLUSTER || !run_cluster(first))
            return false;
    return true;
}
