"""The exports of experiment trackers, with the headers that they write."""

import pytest

from disbench.storage.errors import StorageError
from disbench.storage.exchange.importers.table import read_score_table

# A header, and a row in which {i} numbers the run.
EXPORTS = {
    "wandb": (
        "Name,State,Notes,User,Tags,Created,Runtime,Sweep,name,_runtime,_step,dataset,method,"
        "strength,seed,dropout,eval/mig",
        "run-{i},finished,-,ann,,2025-03-01T09:0{i}:00.000Z,61{i},,x,61{i},30{i},dsprites,beta_vae,"
        "4,{i},0.5,0.2{i}",
    ),
    "wandb script": (
        ",summary,config,name",
        "{i},\"{{'_runtime': 6{i}, '_wandb': {{'runtime': 6}}, 'mig': 0.2{i}}}\",\"{{'dataset': "
        "'dsprites', 'method': 'beta_vae', 'strength': 4, 'seed': {i}, 'dropout': 0.5}}\",run-{i}",
    ),
    "mlflow": (
        "Start Time,Duration,Run ID,Name,Source Type,Source Name,User,Status,dataset,method,"
        "strength,seed,dropout,mig",
        "2025-03-01 09:0{i}:00,1{i}.2min,ab{i},owl-{i},LOCAL,t.py,ann,FINISHED,dsprites,beta_vae,"
        "4,{i},0.5,0.2{i}",
    ),
    "mlflow search_runs": (
        "run_id,experiment_id,status,artifact_uri,start_time,end_time,metrics.mig,params.seed,"
        "params.dropout,params.strength,params.method,tags.dataset,tags.mlflow.runName",
        "ab{i},1,FINISHED,file:///{i},2025-03-0{i},2025-03-0{i},0.2{i},{i},0.5,4,beta_vae,dsprites,"
        "owl-{i}",
    ),
    "neptune": (
        "sys/creation_time,sys/id,sys/size,sys/state,monitoring/cpu,parameters/dataset,"
        "parameters/method,parameters/strength,parameters/seed,parameters/dropout,metrics/mig",
        "2025-03-0{i},DIS-{i},90{i},Inactive,1{i}.5,dsprites,beta_vae,4,{i},0.5,0.2{i}",
    ),
    "comet": (
        "Name,Tags,Server end time,File name,Duration,experiment_key,dataset,method,strength,seed,"
        "dropout,mig",
        "owl_{i},,174082000{i},t.py,00:10:0{i},ab{i},dsprites,beta_vae,4,{i},0.5,0.2{i}",
    ),
    "clearml": (
        "ID,TYPE,NAME,TAGS,STATUS,USER,STARTED,UPDATED,ITERATION,RUN TIME,Args/dataset,Args/method,"
        "Args/strength,Args/seed,Args/dropout,mig",
        "ab{i},training,t,,completed,ann,Mar {i},Mar {i},30{i},10:0{i}m,dsprites,beta_vae,4,{i},"
        "0.5,0.2{i}",
    ),
    "aim": (
        "run.hash,run.name,run.experiment,run.creation_time,run.hparams.dataset,run.hparams.method,"
        "run.hparams.strength,run.hparams.seed,run.hparams.dropout,mig",
        "ab{i},Run: ab{i},default,174082000{i}.5,dsprites,beta_vae,4,{i},0.5,0.2{i}",
    ),
    "tensorboard": (
        "Trial ID,dataset,method,strength,seed,dropout,hparam/mig",
        "ab{i},dsprites,beta_vae,4.0,{i}.0,0.5,0.2{i}",
    ),
    "ray": (
        "mig,timestamp,done,training_iteration,trial_id,date,time_this_iter_s,time_total_s,pid,"
        "hostname,node_ip,time_since_restore,iterations_since_restore,config/dataset,config/method,"
        "config/strength,config/seed,config/dropout,logdir",
        "0.2{i},174082000{i},False,1,ab_{i},2025-03-0{i},6{i}.1,6{i}.1,41{i},n{i},10.0.0.{i},6{i}.1,"
        "1,dsprites,beta_vae,4,{i},0.5,ab_{i}",
    ),
    "ray train": (
        "mig,done,trial_id,logdir,config/train_loop_config/dataset,config/train_loop_config/method,"
        "config/train_loop_config/strength,config/train_loop_config/seed,config/dropout",
        "0.2{i},True,ab_{i},ab_{i},dsprites,beta_vae,4,{i},0.5",
    ),
    "wandb with Lightning": (
        "Name,State,dataset,model,strength,seed,dropout,device,num_workers,save_dir,slurm_job_id,"
        "epoch,trainer/global_step,recon._type,recon.size,mig",
        "run-{i},finished,dsprites,beta_vae,4,{i},0.5,cuda:0,4,out,70{i},9{i},30{i},image-file,8{i},"
        "0.2{i}",
    ),
    "sacred": (
        "_id,status,start_time,stop_time,host.cpu,config.dataset,config.method,config.strength,"
        "config.seed,config.dropout,metrics.mig",
        "{i},COMPLETED,2025-03-0{i},2025-03-0{i},Xeon,dsprites,beta_vae,4,{i},0.5,0.2{i}",
    ),
    "unknown times and hashes": (
        "status,duration,launched,sha,dataset,method,strength,seed,dropout,mig",
        "FINISHED,6{i},2025-03-0{i},{i}3fa9c1,dsprites,beta_vae,4,{i},0.5,0.2{i}",
    ),
    "optuna": (
        "number,values_mig,datetime_start,datetime_complete,duration,params_strength,params_seed,"
        "params_dropout,user_attrs_dataset,user_attrs_method,system_attrs_grid_id,state",
        "{i},0.2{i},2025-03-0{i},2025-03-0{i},0 days 00:10:0{i},4,{i},0.5,dsprites,beta_vae,{i},"
        "COMPLETE",
    ),
}


def read(folder, header, rows, **options):
    (path := folder / "runs.csv").write_text("\n".join([header, *rows]))
    findings = read_score_table(path, **options)
    scores = {
        run[:5]: {variant.name: score.value for (variant, _), score in scores.items()}
        for run, scores in findings.runs.items()
    }
    return scores, "\n".join(findings.notes)


def export(tracker):
    header, row = EXPORTS[tracker]
    return header, [row.format(i=i) for i in (1, 2, 3)]


@pytest.mark.parametrize("tracker", EXPORTS)
def test_an_export_gives_its_runs_and_nothing_else(tmp_path, tracker):
    assert read(tmp_path, *export(tracker))[0] == {
        ("dsprites", "beta_vae", 4, seed, (("dropout", 0.5),)): {"mig": value}
        for seed, value in {1: 0.21, 2: 0.22, 3: 0.23}.items()
    }


def test_optunas_single_objective_is_a_score(tmp_path):
    header, rows = export("optuna")
    scores, _ = read(tmp_path, header.replace("values_mig", "value"), rows)
    assert [each["value"] for each in scores.values()] == [0.21, 0.22, 0.23]


def test_unfinished_runs_are_left_out_unless_asked_for(tmp_path):
    header, rows = export("wandb")
    rows[0] = rows[0].replace("finished", "crashed")
    scores, notes = read(tmp_path, header, rows)
    assert [run[3] for run in scores] == [2, 3]
    assert "State is crashed are left out: 1 of 3" in notes
    assert len(read(tmp_path, header, rows, ignore=["State"])[0]) == 3
    rows[2] = rows[2].replace("0.23", "high")
    with pytest.raises(StorageError, match=r"line 4 \(row 2,"):
        read(tmp_path, header, rows)


def test_neptune_marks_failed_runs_in_a_column_of_their_own(tmp_path):
    header, rows = export("neptune")
    rows = [f"{row},{failed}" for row, failed in zip(rows, (True, False, False), strict=True)]
    rows[1] = rows[1].replace("Inactive", "Active")
    assert [run[3] for run in read(tmp_path, f"{header},sys/failed", rows)[0]] == [3]


def test_an_unmarked_setting_is_found_although_a_run_is_missing(tmp_path):
    cells = [(0.1, 0, 5), (0.1, 1, 5), (0.1, 2, 6), (0.2, 0, 5), (0.2, 1, 5)]
    rows = [f"x,finished,d,m,{dropout},{seed},{units}" for dropout, seed, units in cells]
    scores, _ = read(tmp_path, "Name,State,dataset,method,dropout,seed,units", rows)
    assert scores == {("d", "m", None, s, (("dropout", d),)): {"units": u} for d, s, u in cells}


def test_a_plain_table_keeps_a_column_with_a_trackers_name(tmp_path):
    scores, _ = read(tmp_path, "dataset,method,group,runtime", ["d,m,a,5", "d,m,b,6"])
    assert {run[4]: each for run, each in scores.items()} == {
        (("group", "a"),): {"runtime": 5},
        (("group", "b"),): {"runtime": 6},
    }


def test_all_problems_come_in_one_message(tmp_path):
    rows = ["m,high,0,a,x,oops", "m,high,1,b,y,0.2"]
    with pytest.raises(StorageError) as raised:
        read(tmp_path, "method,strength,seed,rack,desk,mig", rows)
    for words in ("no column dataset", "rack changes", "desk changes", "is 'high'", "is 'oops'"):
        assert words in str(raised.value)
