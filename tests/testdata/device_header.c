/* Prints what programs compile in from nccl_device.h, to be held against the numbers of NCCL's own. */
#include <nccl_device.h>
#include <stdio.h>

#define AT(type, field) (int)offsetof(type, field)

int main(void) {
  ncclCommProperties_t properties = NCCL_COMM_PROPERTIES_INITIALIZER;
  ncclDevCommRequirements_t requirements = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
  ncclTeam_t all = {12, 5, 1}, row = ncclTeamInnerFactor(all, 4), column = ncclTeamOuterFactor(all, 4);
  ncclComm_t comm;
  if (ncclCommInitAll(&comm, 1, NULL) || ncclCommQueryProperties(comm, &properties)) return 1;

  printf("ncclDevComm %d: %d %d %d %d %d\n", (int)sizeof(ncclDevComm_t), AT(ncclDevComm_t, resourceWindow),
         AT(ncclDevComm_t, resourceWindow_inlined.lsaFlatBase), AT(ncclDevComm_t, resourceWindow_inlined.stride4G),
         AT(ncclDevComm_t, lsaMultimem), AT(ncclDevComm_t, lsaBarrier));
  printf("requirements %d: %d %d %d %d; %d %d\n", (int)sizeof requirements, AT(ncclDevCommRequirements_t, lsaMultimem),
         AT(ncclDevCommRequirements_t, lsaBarrierCount), AT(ncclDevCommRequirements_t, ginForceEnable),
         AT(ncclDevCommRequirements_t, ginCounterCount), (int)sizeof(ncclDevResourceRequirements_t),
         (int)sizeof(ncclTeamRequirements_t));
  printf("properties %d: %d %d; %d of %d teams\n", (int)sizeof properties, AT(ncclCommProperties_t, nLsaTeams),
         AT(ncclCommProperties_t, hostRmaSupport), ncclTeamRail(comm).nRanks, properties.nLsaTeams);
  printf("row %d %d %d, column %d %d %d, rest", row.nRanks, row.rank, row.stride, column.nRanks, column.rank,
         column.stride);
  for (int i = 0; i < all.nRanks - column.nRanks; i++) printf(" %d", ncclTeamRankInDifference(all, column, i));
  printf(", member %d %d\n", ncclTeamRankIsMember(column, all, 1), ncclTeamRankIsMember(column, all, 4));
  return ncclCommDestroy(comm);
}
