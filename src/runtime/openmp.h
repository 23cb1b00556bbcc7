/* Calls into code that uses GCC's OpenMP library, libgomp.
 *
 * That library keeps a pool of workers for each thread that has opened a parallel region, and does not notice a fork.
 * In the child, the thread that forked would wait for ever for workers that are gone, whoever had started them. Any
 * other thread gets a new pool; so in a forked child, that one thread hands its calls to another. */
#ifndef WEFT_RUNTIME_OPENMP_H
#define WEFT_RUNTIME_OPENMP_H

typedef void weft_cpu_entry(void *const *args, int threads);

void weft_openmp_prepare(void); /* Before the first kernel is loaded. */
void weft_openmp_call(weft_cpu_entry *entry, void *const *args, int threads);

#endif
