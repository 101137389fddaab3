"""The experiments, by the name that `curate lab` takes."""

from curation_platform.stages.lab.ablation import lab_ablation
from curation_platform.stages.lab.alignment import lab_alignment
from curation_platform.stages.lab.duplication import lab_duplication
from curation_platform.stages.lab.scaling import lab_scaling
from curation_platform.stages.lab.synthetic import lab_synthetic
from curation_platform.stages.lab.trainer import lab_trainer

EXPERIMENTS = {
    "scaling": lab_scaling,
    "ablate": lab_ablation,
    "duplication": lab_duplication,
    "alignment": lab_alignment,
    "synthetic": lab_synthetic,
    "trainer": lab_trainer,
}
