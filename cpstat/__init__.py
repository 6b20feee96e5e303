from cpstat.warning import CpstatWarning
