// A tuner that favours the algorithm, protocol and lanes that the settings name.
#include <stdio.h>
#include <stdlib.h>

#include "plugin.h"

#if TUNER_VERSION

enum { algorithms = 7, protocols = 3 };

typedef struct {
  size_t ranks, nodes;
} job;

#if TUNER_VERSION >= 5
static result init(job** out, uint64_t comm_id, size_t ranks, size_t nodes, logger log, int* domains, double* terms) {
  log_line = log;
  REQUIRE(domains[0] > 0 && domains[1] > 0 && domains[1] <= domains[2], invalid_argument, "the domains are wrong");
  for (int i = 0; i < 144; i++) terms[i] = 1;
  record("opened", "tuner", comm_id, "");
#else
static result init(size_t ranks, size_t nodes, logger log, job** out) {
  log_line = log;
#endif
  REQUIRE(!setting("FAIL_INIT", 0), system_error, "told to fail");
  *out = malloc(sizeof(job));
  **out = (job){ranks, nodes};
  INFO(about_tuning, "TUNER/Test: %zu ranks on %zu nodes", ranks, nodes);
  return success;
}

static result choose(const job* j, int function, size_t bytes, int* algorithm, int* protocol, int* lanes) {
  char detail[64];
  snprintf(detail, sizeof detail, "%d %zu %zu", function, j->ranks, j->nodes);
  record("tuned", "tuner", bytes, detail);
  *algorithm = setting("ALGORITHM", -1);
  *protocol = setting("PROTOCOL", -1);
  *lanes = setting("LANES", *lanes);
  return setting("FAIL_TUNE", 0) ? internal_error : success;
}

#if TUNER_VERSION == 2
static result tune(job* j, int function, size_t bytes, int has_collnet, int has_nvls, int calls, int* algorithm,
                   int* protocol, int* lanes) {
  return choose(j, function, bytes, algorithm, protocol, lanes);
}
#else
static result tune(job* j, int function, size_t bytes, int calls, float (*costs)[protocols], int rows, int columns,
#if TUNER_VERSION >= 4
                   int is_registered,
#endif
                   int* lanes) {
  REQUIRE(calls == 1 && rows == algorithms && columns == protocols, invalid_argument, "the table is wrong");
  int algorithm, protocol;
  result outcome = choose(j, function, bytes, &algorithm, &protocol, lanes);
  // It does so even if the entry is marked as unusable, or if it fails.
  if (algorithm >= 0 && protocol >= 0) costs[algorithm][protocol] = 0;
  return outcome;
}
#endif

static result finalize(job* j) {
  record("finalized", "tuner", 0, "");
  free(j);
  return success;
}

EXPORTED const void* const VERSIONED(ncclTunerPlugin_v, TUNER_VERSION)[] = {"TestTuner", init, tune, finalize, NULL};

#endif
