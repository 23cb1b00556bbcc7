/* Random programs whose subscripts are random index expressions. They reach rules of the simplifier that no kernel of
 * the library does. */
#ifndef WEFT_TESTS_LEAN_INDICES_H
#define WEFT_TESTS_LEAN_INDICES_H

#include "property/trial.h"

generator generate_indexing_program;

#endif
