// Prints the value of each expression that the test has written to expressions.h.
#include <nccl.h>
#include <stdio.h>

#define WIDTH(type, field) sizeof(((type*)0)->field)
#define PRINT(expression) printf("%lld\n", (long long)(expression))

int main(void) {
#include "expressions.h"
  return 0;
}
