//! Input that is gone because the job which wrote it has replaced it. Its records come again in that job's new parts.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use mapjob_formats::hive;
use mapjob_mapper::Plan;
use mapjob_model::Result;

use crate::job::Job;
use crate::output::{OutputFolder, OutputState, Published, identity, inputs, is_named_as_part};
use crate::stores::Stores;

pub struct ReplacedInput {
    stores: Stores,
    /// The folders of the files that the new run reads.
    folders: HashSet<String>,
    /// The paths below which it reads everything.
    trees: Vec<PathBuf>,
    /// What each folder that was looked at has published.
    outputs: HashMap<String, Option<Published>>,
}

fn folder_of(url: &str) -> &str {
    url.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl ReplacedInput {
    pub fn new(job: &Job, plan: &Plan) -> Self {
        let folders = inputs(plan).map(|file| folder_of(&file.path).to_owned()).collect();
        let input = job.spec.input.contract();
        let trees = input.paths.iter().filter(|_| input.exclude.is_empty()).map(|path| identity(path)).collect();
        Self { stores: Stores::of_input(Arc::new(job.clone())), folders, trees, outputs: HashMap::new() }
    }

    /// Whether `url` was a part that has been replaced, by parts that the new run reads.
    pub async fn contains(&mut self, url: &str) -> Result<bool> {
        if !is_named_as_part(url) {
            return Ok(false);
        }
        let mut root = folder_of(url);
        while !root.is_empty() {
            if !self.outputs.contains_key(root) {
                let published = match self.published(root).await {
                    Err(error) if error.is_transient() => return Err(error),
                    published => published.ok().flatten(),
                };
                self.outputs.insert(root.into(), published);
            }
            if let Some(published) = &self.outputs[root] {
                let reads_all = || self.trees.iter().any(|tree| identity(root).starts_with(tree));
                let is_read = self.folders.contains(folder_of(url)) || reads_all();
                return Ok(is_read && !published.contains(&url[root.len() + 1..]));
            }
            let above = root.rsplit_once('/').filter(|(_, name)| hive::parse_folder(name).is_some());
            root = above.map_or("", |(above, _)| above);
        }
        Ok(false)
    }

    async fn published(&self, root: &str) -> Result<Option<Published>> {
        let folder = OutputFolder::open(self.stores.input_folder(&format!("{root}/")).await?).await?;
        Ok(match folder.state().await?.1 {
            OutputState::Published(published) => Some(published),
            _ => None,
        })
    }
}
