// Functions that the program library_host.c defines and the plugin library_user.c replaces.
#pragma once

struct large {
  long words[9];
};

// More arguments of each kind than any ISA has registers for.
#define MANY_PARAMETERS                                                                     \
  long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, double k, \
      double l, double m, double n, double o, double p, double q, double r, double s, double t
#define MANY_ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t

typedef double many_function(MANY_PARAMETERS);
typedef struct large large_function(struct large given);
typedef long double wide_function(long double given);
typedef long calling_function(long (*callback)(void));
