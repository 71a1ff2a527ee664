from divnorm.archive.contents import Archive

hand_over = Archive(study.settings, workflow, after=[*rules.all_figures.input, *rules.measure_all.input])


for name, with_weights in {"archive": False, "archive_with_weights": True}.items():
    # The output is not the archive, which Snakemake would delete before the job. It may hold the only weights.
    checksum_file = study.path(f"{name}.tar.gz.sha256")

    rule:
        name:
            study.free_name(name)
        input:
            hand_over.inputs_of(checksum_file),
            check=study.check(),
        output:
            checksum_file,
        log:
            study.log(name),
        params:
            code=code_of("divnorm.archive.write:write"),
            contents=hand_over.contents,
            weights=with_weights,
        localrule: True
        resources:
            **LIGHT,
        conda:
            ENVIRONMENT
        script:
            "../scripts/draw.py"
