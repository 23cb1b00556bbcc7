/* Runs a launch block by block. A thread that has to wait for others is a fiber; the rest follow each other on one. */
#include "blocks.h"

#include "ptx.h"

#include <stddef.h>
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

stand_in_thread current_thread;

static struct {
    const stand_in_entry *entry;
    void *const *args;
    unsigned started, ended, at_barrier, barriers;
    bool has_advanced;
    fiber *running;
} block;
static lane lanes[MAX_BLOCK_THREADS];
static fiber fibers[MAX_BLOCK_THREADS];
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

static void yield(void)
{
    switch_to(&block.running->context, &scheduler);
}

static void barrier(void)
{
    unsigned number = block.barriers;
    block.at_barrier++;
    while (block.barriers == number && block.at_barrier + block.ended < current_thread.threads.x)
        yield();
    if (block.barriers == number) {
        block.barriers++;
        block.at_barrier = 0;
    }
    block.has_advanced = true;
}

static void exchange(unsigned long long value, int width, unsigned long long *all)
{
    lane *own = &lanes[current_thread.thread.x];
    const lane *group = own - current_thread.thread.x % (unsigned)width;
    own->values[++own->exchanges % 2] = value;
    for (int k = width - 1; k >= 0; k--) {
        while (!group[k].has_ended && group[k].exchanges < own->exchanges)
            yield();
        all[k] = group[k].exchanges < own->exchanges ? 0 : group[k].values[own->exchanges % 2];
    }
    block.has_advanced = true;
}

static void run_threads(void)
{
    fiber *own = block.running;
    while (block.started < current_thread.threads.x) {
        current_thread.thread.x = own->thread = block.started++;
        block.has_advanced = true;
        block.entry->run(block.args);
        lanes[own->thread].has_ended = true;
        block.ended++;
    }
    own->has_ended = block.has_advanced = true;
}

static void resume(fiber *f)
{
    block.running = f;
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

static bool run_block(unsigned threads)
{
    unsigned count = 0;
    block.started = block.ended = block.at_barrier = 0;
    for (unsigned k = 0; k < MAX_BLOCK_THREADS; k++)
        lanes[k] = (lane){.has_ended = k >= threads};
    while (block.started < threads)
        start(&fibers[count++]);
    while (block.ended < threads && block.has_advanced) {
        block.has_advanced = false;
        for (unsigned k = 0; k < count; k++)
            if (!fibers[k].has_ended)
                resume(&fibers[k]);
    }
    return block.ended == threads;
}

bool run_blocks(const stand_in_entry *entry, void *const *args, unsigned blocks, unsigned threads, int warp)
{
    block.entry = entry;
    block.args = args;
    current_thread = (stand_in_thread){{0}, {0}, {.x = threads}, {.x = blocks}, warp, barrier, exchange, execute_ptx};
    for (; current_thread.block.x < blocks; current_thread.block.x++)
        if (!run_block(threads))
            return false;
    return true;
}
